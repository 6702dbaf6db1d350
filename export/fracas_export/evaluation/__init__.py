"""`fracas evaluate`: from a model and labelled footage to a report."""
