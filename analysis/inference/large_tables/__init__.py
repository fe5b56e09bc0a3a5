"""Large tables: parameters from blocks of rows, then every row from its neighbors."""
