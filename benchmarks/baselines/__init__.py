"""What a team would write without runmeter."""
