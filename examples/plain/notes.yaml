owner: shop team
onCall: shop@example.com
