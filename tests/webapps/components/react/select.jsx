import { createRoot } from "react-dom/client";
import Select from "react-select";

const options = ["Amsterdam", "Lisbon", "Ljubljana", "Oslo", "Rostock"].map((city) => ({ value: city, label: city }));

createRoot(app).render(
  <>
    <label htmlFor="cities">Cities</label>
    <Select inputId="cities" isMulti options={options} onChange={(chosen) => report(chosen.map(({ value }) => value))} />
  </>,
);
