"""What every layout and library is turned into: tables, columns, stores and cells."""
