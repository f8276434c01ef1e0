"""The one door for users' data: `reading` gives cells, `schema` types them, and `encoding` makes a matrix of them."""
