"""What every stage shares: errors, records, files, the store, the run folder, models and text."""
