"""Tables with categories, times and holes: from a data frame to neighbours.

``features`` reads any frame into one form, ``preparation`` fits what turns that into points, and
``categories`` searches the points that have codes.
"""
