import Sortable from "sortablejs";

const column = (name, ...cards) =>
  `<h2>${name}</h2><ul aria-label="${name}" style="min-height: 80px; background: #eee">
    ${cards.map((card) => `<li style="padding: 8px">${card}</li>`).join("")}</ul>`;
app.innerHTML = column("To do", "Sand", "Paint", "Varnish") + column("Done");

const lists = [...app.querySelectorAll("ul")];
const cardsOf = (list) => [list.ariaLabel, [...list.children].map((card) => card.textContent)];
for (const list of lists) new Sortable(list, { group: "cards", onEnd: () => report(Object.fromEntries(lists.map(cardsOf))) });
