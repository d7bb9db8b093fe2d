"""Check the judge, either against people who rate a blind sheet of replies or against another judge."""
