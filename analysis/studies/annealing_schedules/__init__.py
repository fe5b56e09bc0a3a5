"""The comparison of cooling schedules on a least-squares problem."""
