"""Telling a table's header and data from the titles, notes and totals around them."""
