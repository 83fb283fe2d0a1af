"""Which motor carriers should be looked at first? Item-response scores from roadside inspections."""
