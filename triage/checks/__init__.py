"""What an auditor can do with a run folder."""
