"""How much working memory does each method need, and what for?"""
