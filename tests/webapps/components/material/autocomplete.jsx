import Autocomplete from "@mui/material/Autocomplete";
import TextField from "@mui/material/TextField";
import { useState } from "react";
import { createRoot } from "react-dom/client";

const FILMS = ["Cabaret", "Casablanca", "Casino", "Chinatown", "Vertigo"];

function Search() {
  const [options, setOptions] = useState([]);
  // As a server's answers would, the suggestions come late.
  const suggest = (_, text) => setTimeout(setOptions, 150, FILMS.filter((film) => film.toLowerCase().includes(text.toLowerCase())));
  const field = (params) => <TextField {...params} label="Film" />;
  return <Autocomplete options={options} onInputChange={suggest} onChange={(_, film) => report(film)} renderInput={field} />;
}

createRoot(app).render(<Search />);
