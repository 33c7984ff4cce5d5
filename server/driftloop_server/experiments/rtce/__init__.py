"""RoundTripCodeEval: can a model run a lossless codec in its head, both ways?"""
