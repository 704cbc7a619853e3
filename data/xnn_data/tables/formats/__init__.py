"""One reader for each format of table. Each gives a `Table` of cells."""
