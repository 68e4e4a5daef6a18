"""Units of work, the runner that hands them to devices, the journal, and progress events."""
