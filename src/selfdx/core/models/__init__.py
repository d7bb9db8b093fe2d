"""Models as files and numbers: the Hub, chat templates, adapters and memory plans."""
