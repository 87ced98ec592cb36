"""A real regression task: a film's year, from its genres and from who rated it.

The data is MovieLens ml-latest-small (Harper and Konstan 2015), in $GLT_DATA/movielens.
"""

import pandas as pd
import torch
from common import sized
from torch_geometric.data import Data
from torch_geometric.utils import to_undirected

from glt.data.download import resolve_root

FEWEST_RATINGS, RATINGS = sized((10, None), (3, 2000))


def read_movielens(fewest_ratings):
    """The films' titles and genres, each rating's user and film, and the number of users."""
    folder = resolve_root(None) / "movielens"
    films = pd.read_csv(folder / "movies.csv")
    ratings = pd.read_csv(folder / "ratings.csv", nrows=RATINGS)
    ratings = ratings[ratings.groupby("movieId").userId.transform("size") >= fewest_ratings]
    films = films[films.movieId.isin(ratings.movieId)]
    user, users = pd.factorize(ratings.userId)
    film = pd.Index(films.movieId).get_indexer(ratings.movieId)
    genres = torch.tensor(films.genres.str.get_dummies("|").to_numpy()).float()
    return films.title, genres, torch.tensor(user), torch.tensor(film), len(users)


def film_years() -> Data:
    """Films, then users. A user's features say only which user it is, and it has no label."""
    titles, genres, user, film, users = read_movielens(FEWEST_RATINGS)
    years = torch.tensor(titles.str.extract(r"\((\d{4})\)\s*$")[0].astype(float).to_numpy())
    return Data(
        x=torch.block_diag(genres, torch.eye(users)),
        edge_index=to_undirected(torch.stack([film, len(titles) + user])),
        y=torch.cat([years, torch.full((users,), torch.nan)]).float(),
    )
