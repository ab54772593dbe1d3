"""The statistics: tables and specs in, arrays and plain results out."""
