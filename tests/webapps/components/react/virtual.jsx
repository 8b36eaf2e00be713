import { createRoot } from "react-dom/client";
import { List } from "react-window";

function Invoice({ index, style, ariaAttributes }) {
  return (
    <div style={style} {...ariaAttributes}>
      Invoice {index + 1} <button onClick={() => report(index + 1)}>Open</button>
    </div>
  );
}

createRoot(app).render(<List rowComponent={Invoice} rowCount={10_000} rowHeight={32} rowProps={{}} style={{ height: 400 }} />);
