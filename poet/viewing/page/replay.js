// The entry point of a replay page.
new Player(getElement("player")).showFilms([{ film: data }]);
