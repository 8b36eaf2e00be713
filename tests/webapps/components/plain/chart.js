import { select } from "d3-selection";

const rain = Object.entries({ January: 40, February: 70, March: 120, April: 60 });

select(app).append("svg").selectAll("rect").data(rain).join("rect")
  .attr("x", (_, index) => 50 * index).attr("y", ([, mm]) => 150 - mm).attr("width", 40).attr("height", ([, mm]) => mm)
  .on("click", (_, [month]) => report({ [month]: prompt("Name this bar") }))
  .append("title").text(([month]) => month);
