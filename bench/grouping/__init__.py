"""The search for the best way to divide the φ-OTDR channels between the fusion network's two branches."""
