"""What users are shown beside findings: what each backward trains, hints and pictures."""
