"""CSV and TSV, as programs write them and as spreadsheets save them."""
