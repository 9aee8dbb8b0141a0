"""How do the routes and the usual remedies fare when threats are rare?"""
