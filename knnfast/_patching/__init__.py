"""Putting knnfast's classes under other libraries' names, in a program that cannot be edited.

``stand_ins`` lists the classes, and makes a stand-in for each. ``imports`` tells when a library has
arrived, ``names`` rebinds its classes in every module, ``workers`` carries the patch to child
processes, and ``usage`` keeps count for a report. ``switch`` turns them all on and off.
"""
