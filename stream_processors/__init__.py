"""From records to rows: decode, fold, write."""
