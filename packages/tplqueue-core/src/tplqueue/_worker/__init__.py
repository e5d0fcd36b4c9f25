"""Leasing stored jobs, keeping their leases, and recording their outcomes."""
