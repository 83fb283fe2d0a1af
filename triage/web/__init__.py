"""What both web servers share: the guard in front of their routes, and the socket that they listen on."""
