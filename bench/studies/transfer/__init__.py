"""What carries over to another day, from a simulation to a site, and to real background?"""
