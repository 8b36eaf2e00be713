import { useState } from "react";
import DatePicker from "react-datepicker";
import "react-datepicker/dist/react-datepicker.css";
import { createRoot } from "react-dom/client";

function Booking() {
  const [date, setDate] = useState(new Date(2024, 5, 3));
  const choose = (chosen) => (setDate(chosen), report(chosen.toLocaleDateString("sv")));
  return (
    <>
      <label htmlFor="arrival">Arrival</label> <DatePicker id="arrival" selected={date} onChange={choose} />
    </>
  );
}

createRoot(app).render(<Booking />);
