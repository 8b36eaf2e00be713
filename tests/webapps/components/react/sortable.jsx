import { DndContext, closestCenter } from "@dnd-kit/core";
import { SortableContext, arrayMove, useSortable } from "@dnd-kit/sortable";
import { useState } from "react";
import { createRoot } from "react-dom/client";

function Chore({ id }) {
  const { attributes, listeners, setNodeRef, transform, transition } = useSortable({ id });
  const style = { translate: `0 ${transform?.y ?? 0}px`, transition, padding: 12, margin: 4, border: "1px solid" };
  return <div ref={setNodeRef} style={style} {...attributes} {...listeners}>{id}</div>;
}

function Chores() {
  const [chores, setChores] = useState(["Wash", "Dry", "Iron", "Fold"]);
  const drop = ({ active, over }) => {
    const sorted = arrayMove(chores, chores.indexOf(active.id), chores.indexOf(over.id));
    setChores(sorted);
    report(sorted);
  };
  return (
    <DndContext collisionDetection={closestCenter} onDragEnd={drop}>
      <SortableContext items={chores}>{chores.map((id) => <Chore key={id} id={id} />)}</SortableContext>
    </DndContext>
  );
}

createRoot(app).render(<Chores />);
