"""Everything that openset shows in a browser or answers over HTTP.

``app`` is the browser app, ``serve`` the prediction server, and ``report`` and ``audit`` each write
one HTML file. The modules here, and the JavaScript in ``page``, are shared among them.
"""
