import Button from "@mui/material/Button";
import Dialog from "@mui/material/Dialog";
import DialogContent from "@mui/material/DialogContent";
import DialogTitle from "@mui/material/DialogTitle";
import FormControlLabel from "@mui/material/FormControlLabel";
import MenuItem from "@mui/material/MenuItem";
import Switch from "@mui/material/Switch";
import TextField from "@mui/material/TextField";
import { useState } from "react";
import { createRoot } from "react-dom/client";

function Settings() {
  const [open, setOpen] = useState(false);
  const [plan, setPlan] = useState("Solo");
  const [newsletter, setNewsletter] = useState(true);
  return (
    <>
      <Button onClick={() => setOpen(true)}>Settings</Button>
      <Dialog open={open}>
        <DialogTitle>Your account</DialogTitle>
        <DialogContent>
          <TextField select margin="normal" label="Plan" value={plan} onChange={({ target }) => setPlan(target.value)}>
            {["Solo", "Team", "Company"].map((name) => <MenuItem key={name} value={name}>{name}</MenuItem>)}
          </TextField>
          <FormControlLabel label="Newsletter" control={<Switch checked={newsletter} onChange={(_, on) => setNewsletter(on)} />} />
          <Button onClick={() => (setOpen(false), report({ plan, newsletter }))}>Apply</Button>
        </DialogContent>
      </Dialog>
    </>
  );
}

createRoot(app).render(<Settings />);
