"""Does a Sagnac channel rescue a faded φ-OTDR, and does anything simpler?"""
