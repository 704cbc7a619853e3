"""Tables: from CSV, workbooks, Parquet and data frames to typed columns, and on to numbers."""
