from monitor.counting.holds import held_until as held_until  # FORWARD
