"""One file for each algorithm: its score as SQL, and its choice among the columns."""
