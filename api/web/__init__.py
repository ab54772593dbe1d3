"""The web pages: a client of the /v1 routes, which it calls as the user who signed in."""
