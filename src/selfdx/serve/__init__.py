"""Serving: the engines that generate replies. Each kind has one file or folder."""
