"""The work that changes something: a pass, accepting a shift, making and sending reports."""
