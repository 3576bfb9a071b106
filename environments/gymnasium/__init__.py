"""The Gymnasium domain: any environment that a genome makes."""
