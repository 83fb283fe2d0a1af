"""How many crashes involve something that the form has no field for?"""
