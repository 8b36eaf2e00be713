import Slider from "@mui/material/Slider";
import { createRoot } from "react-dom/client";

const marks = [0, 30, 70, 100].map((value) => ({ value, label: `${value}` }));

createRoot(app).render(<Slider aria-label="Volume" defaultValue={20} marks={marks} onChangeCommitted={(_, value) => report(value)} />);
