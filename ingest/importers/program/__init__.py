"""Programs: .pte files, bundled programs and .ptd weights."""
