imprint: 1
id: shop.product
version: "1"
fields:
  name: {css: h1, required: true}
  price: {css: .price, type: price}
  grams: {label: Weight, type: integer}
  in_stock: {label: In stock, type: boolean}
