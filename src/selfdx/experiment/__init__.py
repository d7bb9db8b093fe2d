"""An experiment from its config to its report, and the commands that work on finished runs."""
