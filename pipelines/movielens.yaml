# The job for the log that movielens.py writes. That script copies this file beside the log.
version: 1
data: {train: "train-*", eval: "eval-*", label: clicked, request: request_id, user: user_id}
features:
  user_id:            {group: user, kind: id}
  user_ratings_count: {group: user, kind: number}
  user_like_rate:     {group: user, kind: number}
  item_id:            {group: ad, kind: id}
  genre:              {group: ad, kind: id}
  genres:             {group: ad, kind: ids, like: genre}
  year:               {group: ad, kind: number}
  liked_item:         {group: history, like: item_id}
  liked_genre:        {group: history, like: genre}
model: {kind: pcdf, category: genre}
