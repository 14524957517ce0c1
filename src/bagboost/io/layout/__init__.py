"""Detection of the header, the footer and the data rows in a report."""
