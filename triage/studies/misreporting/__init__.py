"""How often was the distraction, alcohol or drug box missed?"""
