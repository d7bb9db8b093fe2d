"""What can be read off a reply without a model: its window, and what it names."""
